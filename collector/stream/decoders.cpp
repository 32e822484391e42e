#include "collector/stream/cuda_decoder.h"
#include "collector/stream/mpi_decoder.h"
#include "collector/stream/nccl_decoder.h"
#include "collector/stream/nvtx_decoder.h"
#include "collector/stream/origin_decoder.h"
#include "collector/stream/process_decoder.h"

namespace dprof::collector {

std::vector<std::unique_ptr<Decoder>> make_decoders(pid_t pid) {
  std::vector<std::unique_ptr<Decoder>> decoders;
  decoders.push_back(std::make_unique<ProcessDecoder>());
  decoders.push_back(std::make_unique<NvtxDecoder>());
  decoders.push_back(std::make_unique<CudaDecoder>(pid));
  decoders.push_back(std::make_unique<NcclDecoder>());
  decoders.push_back(std::make_unique<MpiDecoder>());
  decoders.push_back(std::make_unique<OriginDecoder>());
  return decoders;
}

}  // namespace dprof::collector

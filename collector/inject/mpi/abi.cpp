#include "collector/inject/mpi/abi.h"

#include <dlfcn.h>

#include <numeric>
#include <optional>

#include "collector/inject/mpi/symbols.h"

namespace dprof::inject::mpi {
namespace {

/// A program may hold its own copy of a library's variable, which is then the one in use.
Word find_variable(const char* name) {
  void* symbol = dlsym(RTLD_DEFAULT, name);
  return as_word(symbol != nullptr ? symbol : find_next(name));
}

bool is_defined_beside(const char* name, const Dl_info& library) {
  const void* symbol = find_next(name);
  return symbol != nullptr && object_holding(symbol).dli_fbase == library.dli_fbase;
}

std::optional<Abi> recognise_abi() {
  const Dl_info library = object_holding(find_next("PMPI_Init"));
  // Either family can be built with the standard ABI of MPI 5, which is a third one.
  if (library.dli_fname == nullptr || std::strstr(library.dli_fname, "mpi_abi") != nullptr) {
    return std::nullopt;
  }
  if (is_defined_beside("ompi_mpi_comm_world", library)) {
    return Abi{.handle_bytes = 8,
               .status_bytes = 24,
               .status_source_index = 0,
               .any_source = -1,
               .no_process = -2,
               .in_place = 1,
               .ignored_status = 0,
               .world = find_variable("ompi_mpi_comm_world"),
               .self = find_variable("ompi_mpi_comm_self"),
               .null_communicator = find_variable("ompi_mpi_comm_null"),
               .null_datatype = find_variable("ompi_mpi_datatype_null"),
               .byte_datatype = find_variable("ompi_mpi_byte")};
  }
  // MPICH's mpi.h makes this the function behind MPI_DUP_FN, so every relative exports it.
  if (is_defined_beside("MPIR_Dup_fn", library)) {
    return Abi{.handle_bytes = 4,
               .status_bytes = 20,
               .status_source_index = 2,
               .any_source = -2,
               .no_process = -1,
               .in_place = ~Word{0},
               .ignored_status = 1,
               .world = 0x44000000,
               .self = 0x44000001,
               .null_communicator = 0x04000000,
               .null_datatype = 0x0c000000,
               .byte_datatype = 0x4c00010d};
  }
  return std::nullopt;
}

/// For MPI_Initialized and MPI_Finalized, which take no handle and so suit any ABI.
bool answers_yes(const char* question) {
  const auto ask = reinterpret_cast<int (*)(int*)>(find_next(question));
  int answer = 0;
  return ask != nullptr && ask(&answer) == 0 && answer != 0;
}

}  // namespace

Library::Readiness Library::open() {
  if (!answers_yes("MPI_Initialized") || answers_yes("MPI_Finalized")) {
    return Readiness::kNotInitialised;
  }
  const std::optional<Abi> known = recognise_abi();
  if (!known || !find_functions()) {
    return Readiness::kUnknownAbi;
  }
  abi_ = *known;
  identity_ = find_next(kIdentitySymbol);
  return Readiness::kReady;
}

bool Library::find_functions() {
  const auto find = [](Function& function, const char* name) {
    function = reinterpret_cast<Function>(find_next(name));
    return function != nullptr;
  };
  return find(type_size_, "PMPI_Type_size_x") && find(get_elements_, "PMPI_Get_elements_x") &&
         find(test_cancelled_, "PMPI_Test_cancelled") &&
         find(test_inter_, "PMPI_Comm_test_inter") && find(comm_rank_, "PMPI_Comm_rank") &&
         find(comm_size_, "PMPI_Comm_size") && find(comm_group_, "PMPI_Comm_group") &&
         find(translate_ranks_, "PMPI_Group_translate_ranks") &&
         find(group_free_, "PMPI_Group_free");
}

std::int64_t Library::bytes_of(std::int64_t count, Word datatype) const {
  if (count == 0) {
    return 0;
  }
  // Asking about a null datatype would raise an error, which by default ends the job.
  const Word handle = abi_.handle(datatype);
  std::int64_t size = -1;
  if (count < 0 || handle == 0 || handle == abi_.null_datatype || type_size_(handle, &size) != 0) {
    return -1;
  }
  return size >= 0 ? count * size : -1;
}

Envelope Library::read_status(Word status) const {
  int was_cancelled = 0;
  test_cancelled_(status, &was_cancelled);
  if (was_cancelled != 0) {
    return {.was_cancelled = true};
  }
  Envelope envelope{int_at(status, abi_.status_source_index),
                    int_at(status, abi_.status_source_index + 1)};
  get_elements_(status, abi_.byte_datatype, &envelope.bytes);
  return envelope;
}

bool Library::is_inter(Word communicator) const {
  int answer = 0;
  return test_inter_(communicator, &answer) != 0 || answer != 0;
}

int Library::position_in(Word communicator) const {
  int position = -1;
  comm_rank_(communicator, &position);
  return position;
}

std::vector<int> Library::members_of(Word communicator) const {
  int size = 0;
  comm_size_(communicator, &size);
  std::vector<int> positions(size);
  std::iota(positions.begin(), positions.end(), 0);
  // Translating can take a step for each pair of ranks.
  if (communicator == abi_.world) {
    return positions;
  }
  std::vector<int> members(size, -1);
  Word group = 0;
  Word world = 0;
  if (comm_group_(communicator, &group) == 0 && comm_group_(abi_.world, &world) == 0) {
    translate_ranks_(group, size, positions.data(), world, members.data());
    group_free_(&group);
    group_free_(&world);
  }
  return members;
}

}  // namespace dprof::inject::mpi

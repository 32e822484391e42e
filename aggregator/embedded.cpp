#include "aggregator/embedded.h"

#include "aggregator/server.h"
#include "trace/run_directory.h"

namespace dprof::aggregator {
namespace {

transport::Address embedded_address(bool single_host) {
  if (single_host) {
    return {"127.0.0.1", 0};
  }
  const transport::Address outward{transport::own_ip_addresses().front()};
  return {outward.is_ipv6() ? "::" : "0.0.0.0", 0};
}

}  // namespace

void run_embedded(const EmbeddedOptions& options) {
  const transport::Descriptor stop = catch_stop_signals();
  if (!is_run_directory(options.run_directory)) {
    write_manifest(options.run_directory, {.name = options.job.name, .job_id = options.job.id});
  }
  Server server({.listen = embedded_address(options.single_host),
                 .key = transport::Key::random(),
                 .observe = options.observe});
  server.add_job(options.job, options.run_directory, options.folder);
  server.run(stop.get());
}

}  // namespace dprof::aggregator

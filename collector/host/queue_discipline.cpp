#include "collector/host/queue_discipline.h"

#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <string_view>

namespace dprof::collector {
namespace {

// The kernel fills no part of a dump beyond 32 KiB.
constexpr std::size_t kReplyBytes = 32 << 10;

template <class Struct>
std::optional<Struct> leading(std::string_view bytes) {
  Struct value{};
  if (bytes.size() < sizeof value) {
    return std::nullopt;
  }
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

/// The payload of the netlink attribute of one type, or "".
std::string_view attribute(std::string_view attributes, unsigned type) {
  while (const auto header = leading<rtattr>(attributes)) {
    if (header->rta_len < sizeof(rtattr)) {
      break;
    }
    if ((header->rta_type & NLA_TYPE_MASK) == static_cast<int>(type)) {
      return attributes.substr(sizeof(rtattr), header->rta_len - sizeof(rtattr));
    }
    attributes.remove_prefix(std::min<std::size_t>(RTA_ALIGN(header->rta_len), attributes.size()));
  }
  return {};
}

std::optional<std::int64_t> token_bucket_rate(std::string_view attributes) {
  if (attribute(attributes, TCA_KIND) != std::string_view("tbf", sizeof "tbf")) {
    return std::nullopt;
  }
  const std::string_view options = attribute(attributes, TCA_OPTIONS);
  if (const auto wide = leading<std::int64_t>(attribute(options, TCA_TBF_RATE64))) {
    return wide;
  }
  if (const auto parameters = leading<tc_tbf_qopt>(attribute(options, TCA_TBF_PARMS))) {
    return parameters->rate.rate;
  }
  return std::nullopt;
}

void take_queue(std::string_view message, std::map<unsigned, TransmitQueue>& queues) {
  const auto header = leading<tcmsg>(message);
  if (!header || header->tcm_parent != TC_H_ROOT) {
    return;
  }
  const std::string_view attributes = message.substr(sizeof(tcmsg));
  if (const auto statistics = leading<tc_stats>(attribute(attributes, TCA_STATS))) {
    queues[header->tcm_ifindex] = {statistics->drops, statistics->overlimits, statistics->backlog,
                                   token_bucket_rate(attributes)};
  }
}

}  // namespace

QueueDisciplines::QueueDisciplines()
    : socket_(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE)),
      reply_(kReplyBytes) {}

std::map<unsigned, TransmitQueue> QueueDisciplines::read() {
  struct {
    nlmsghdr header;
    tcmsg body;
  } request{};
  request.header = {sizeof request, RTM_GETQDISC, NLM_F_REQUEST | NLM_F_DUMP, ++sequence_, 0};
  std::map<unsigned, TransmitQueue> queues;
  if (send(socket_.get(), &request, sizeof request, 0) < 0) {
    return queues;
  }
  // The kernel writes each part of a dump within the call before it, so none is waited for.
  ssize_t got = 0;
  while ((got = recv(socket_.get(), reply_.data(), reply_.size(), 0)) > 0) {
    std::string_view messages(reply_.data(), got);
    while (const auto header = leading<nlmsghdr>(messages)) {
      if (header->nlmsg_len < sizeof(nlmsghdr)) {
        break;
      }
      if (header->nlmsg_seq == sequence_ && header->nlmsg_type == RTM_NEWQDISC) {
        take_queue(messages.substr(sizeof(nlmsghdr), header->nlmsg_len - sizeof(nlmsghdr)), queues);
      }
      messages.remove_prefix(
          std::min<std::size_t>(NLMSG_ALIGN(header->nlmsg_len), messages.size()));
    }
  }
  return queues;
}

}  // namespace dprof::collector

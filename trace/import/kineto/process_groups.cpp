#include "trace/import/kineto/process_groups.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "trace/import/json_object.h"
#include "trace/import/ranks.h"
#include "trace/names.h"

namespace dprof::import::kineto {
namespace {

/// The numbers in a list, whether it is written as an array or as a string.
std::vector<std::int64_t> numbers_in(std::string_view list) {
  std::vector<std::int64_t> numbers;
  while (!list.empty()) {
    const std::string_view digits = list.substr(0, list.find_first_not_of("0123456789"));
    if (const auto number = parse_decimal(digits)) {
      numbers.push_back(*number);
    }
    list.remove_prefix(std::max<std::size_t>(digits.size(), 1));
  }
  return numbers;
}

std::vector<int> ranks_in(std::string_view list) {
  std::vector<int> ranks;
  for (const std::int64_t number : numbers_in(list)) {
    ranks.push_back(as_rank(number).value_or(0));
  }
  return ranks;
}

std::optional<std::int64_t> product(std::optional<std::int64_t> a, std::optional<std::int64_t> b) {
  std::int64_t result = 0;
  if (!a || !b || *a < 0 || __builtin_mul_overflow(*a, *b, &result)) {
    return std::nullopt;
  }
  return result;
}

/// One rank's share, as `Operation::bytes` counts it.
std::optional<std::int64_t> elements_of(const JsonObject& args, Function function, int size) {
  const auto in = args.number("In msg nelems");
  const auto out = args.number("Out msg nelems");
  if (function == Function::kAllToAll) {
    return in && size > 0 ? std::optional(*in / size) : std::nullopt;
  }
  if (function == Function::kReduceScatter || function == Function::kScatter) {
    return out;
  }
  return in == 0 ? out : in;
}

/// PyTorch splits a tensor of `bytes` by its rows.
std::string split_text(std::vector<std::int64_t> rows, std::optional<std::int64_t> bytes) {
  const double all_rows = std::reduce(rows.begin(), rows.end(), 0.0);
  if (!bytes) {
    return "";
  }
  for (std::int64_t& part : rows) {
    part = all_rows > 0
               ? std::llround(static_cast<double>(*bytes) * (static_cast<double>(part) / all_rows))
               : 0;
  }
  return fmt::format("{}", fmt::join(rows, " "));
}

}  // namespace

std::optional<std::int64_t> element_bytes(std::string_view type) {
  // The first part that fits decides.
  static constexpr std::pair<std::string_view, int> kParts[] = {
      {"complexdouble", 16},
      {"complex<double", 16},
      {"complexfloat", 8},
      {"complex<float", 8},
      {"float8", 1},
      {"float4", 1},
      {"int8", 1},
      {"16", 2},
      {"64", 8},
      {"half", 2},
      {"short", 2},
      {"double", 8},
      {"long", 8},
      {"char", 1},
      {"byte", 1},
      {"bool", 1},
      {"float", 4},
      {"int", 4},
  };
  std::string lower(type);
  std::transform(lower.begin(), lower.end(), lower.begin(),
                 [](unsigned char letter) { return std::tolower(letter); });
  for (const auto& [part, bytes] : kParts) {
    if (lower.find(part) != std::string::npos) {
      return bytes;
    }
  }
  return std::nullopt;
}

void ProcessGroups::read_distributed_info(JsonScanner& scanner) {
  scanner.object([&](std::string_view key) {
    if (key == "rank") {
      rank_ = as_rank(scanner.number());
    } else if (key == "world_size") {
      world_size_ = as_rank(scanner.number());
    } else if (key == "pg_config" && scanner.peek() == '[') {
      scanner.array([&] {
        const JsonObject group(scanner.skip());
        configured_ranks_[group.text("pg_name")] = ranks_in(group.raw("ranks"));
      });
    } else {
      scanner.skip();
    }
  });
}

std::optional<Operation> ProcessGroups::read_operation(std::string_view text,
                                                       StringTable& strings) {
  const JsonObject args(text);
  const std::string collective = args.text("Collective name");
  if (collective.empty()) {
    return std::nullopt;
  }
  Operation operation{.function = function_named(collective)};
  if (collective == "wait" || collective == "init") {
    return operation;
  }

  Group group{.name = args.text("Process Group Name"),
              .description = args.text("Process Group Description"),
              .size = as_rank(args.number("Group size")).value_or(kUnknown),
              .listed_ranks = ranks_in(args.raw("Process Group Ranks"))};
  group.name = group.name.empty() ? args.text("Process Group ID") : group.name;
  // Groups of one name but other members are told apart by their first member.
  const int first = group.listed_ranks.empty() ? kUnknown : group.listed_ranks[0];
  operation.communicator = {
      string_id(fmt::format("{}/{}/{}", group.name, group.size, first)).value};
  Group& known = used_.try_emplace(operation.communicator, group).first->second;
  known.position = as_rank(args.number("Rank")).value_or(known.position);
  if (const auto start = as_rank(args.number("Global rank start"))) {
    known.first_rank = start;
    known.rank_stride = as_rank(args.number("Global rank stride"));
  }
  if (group.description == "default_pg" && known.position != kUnknown) {
    default_group_rank_ = known.position;
    default_group_size_ = as_rank(group.size);
  }

  const std::string type = args.text("dtype");
  operation.datatype = strings.intern(type);
  operation.bytes = product(elements_of(args, operation.function, group.size), element_bytes(type))
                        .value_or(kUnknown);
  const std::vector<std::int64_t> rows = numbers_in(args.raw("In split size"));
  const bool is_split = !rows.empty();
  operation.uneven =
      operation.function == Function::kAllToAll && (is_split || collective == "all_to_all");
  if (operation.uneven && std::ssize(rows) == group.size) {
    operation.split = strings.intern(
        split_text(rows, product(args.number("In msg nelems"), element_bytes(type))));
  }
  if (is_point_to_point(operation.function)) {
    const bool sends = operation.function == Function::kSend;
    operation.peer = as_rank(args.number(sends ? "Dst Rank" : "Src Rank")).value_or(kUnknown);
  } else if (const auto sequence = args.number("Seq"); sequence >= 0) {
    // It counts all of a group's collectives. For a send it counts this rank's alone.
    operation.sequence = sequence.value_or(kUnknown);
    operation.ordinal = operation.sequence;
  }
  return operation;
}

bool ProcessGroups::has_one_member(CommunicatorId id) const {
  const auto found = used_.find(id);
  return found != used_.end() && found->second.size == 1;
}

std::vector<int> ProcessGroups::members_of(const Group& group) const {
  const std::vector<int>& listed = group.listed_ranks;
  if (std::ssize(listed) == group.size) {
    return listed;
  }
  const auto configured = configured_ranks_.find(group.name);
  if (configured != configured_ranks_.end() && std::ssize(configured->second) == group.size) {
    return configured->second;
  }
  std::int64_t first = group.first_rank.value_or(0);
  std::int64_t stride = group.rank_stride.value_or(group.size == world_size() ? 1 : 0);
  if (listed.size() > 2 &&
      listed[0] + std::int64_t{listed[1] - listed[0]} * (group.size - 1) == listed.back()) {
    first = listed[0];
    stride = listed[1] - listed[0];
  }
  std::vector<int> members;
  for (int position = 0; stride > 0 && position < group.size; ++position) {
    members.push_back(as_rank(first + position * stride).value_or(0));
  }
  return members;
}

void ProcessGroups::write(std::vector<Operation>& operations, Batch& facts) const {
  std::map<CommunicatorId, bool> identified;
  for (Operation& operation : operations) {
    const auto used = used_.find(operation.communicator);
    if (used == used_.end()) {
      continue;
    }
    const auto& [id, group] = *used;
    const auto [known, is_new] = identified.try_emplace(id);
    if (is_new) {
      // A few bytes can describe a huge group, so a file's members are limited as a whole.
      const bool has_room = std::ssize(facts.members) + group.size <= kMaxRanks;
      const std::vector<int> members = has_room ? members_of(group) : std::vector<int>{};
      known->second = !group.name.empty() || !members.empty();
      const bool is_described = !group.description.empty() && group.description != "undefined";
      const std::string name = is_described ? fmt::format("{} ({})", group.description, group.name)
                                            : fmt::format("group {}", group.name);
      facts.communicators.push_back(
          {.id = id,
           .name = facts.strings.intern(group.name.empty() ? "unnamed group" : name),
           .size = group.size,
           .position = group.position});
      for (std::int32_t position = 0; position < std::ssize(members); ++position) {
        facts.members.push_back({id, position, Rank{members[position]}});
      }
    }
    if (!known->second) {
      operation.communicator = {};
      operation.sequence = kUnknown;
      operation.ordinal = kUnknown;
    }
  }
  std::erase_if(facts.communicators, [&](const Communicator& row) { return !identified[row.id]; });
}

std::optional<std::int64_t> first_input_bytes(std::string_view text) {
  const JsonObject args(text);
  const std::string_view shapes = args.raw("Input Dims");
  const std::string_view types = args.raw("Input type");
  // Several inputs are a list of tensors, of which a collective moves each.
  if (std::count(shapes.begin(), shapes.end(), '[') != 2) {
    return std::nullopt;
  }
  std::optional<std::int64_t> bytes = element_bytes(types);
  for (const std::int64_t extent : numbers_in(shapes)) {
    bytes = product(bytes, extent);
  }
  return bytes;
}

}  // namespace dprof::import::kineto

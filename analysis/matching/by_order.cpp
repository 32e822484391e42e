#include "analysis/matching/by_order.h"

#include <algorithm>
#include <unordered_map>

namespace dprof::analysis {
namespace {

/// An all-to-all runs as SendRecv kernels, and so does a pipeline. It is an all-to-all if at least
/// this share of the kernels line up across all members.
constexpr double kAllToAllShare = 0.7;
/// How many kernels, in order of their ends, are tried as the other end of an anonymous send.
constexpr std::size_t kAnonymousReach = 32;

class OrderMatcher {
 public:
  OrderMatcher(Job& job, const WorkingClocks& clocks, Drafts& drafts)
      : job_(job), clocks_(clocks), drafts_(drafts) {}

  void match(const Sequence& sequence) {
    // Members on a clock that nothing aligns can be matched only among themselves.
    std::map<std::uint32_t, std::vector<const Sequence::Member*>> by_timeline;
    for (const Sequence::Member& member : sequence.members) {
      const bool aligned = fit_of(member.rank).method() != clocksync::Method::kNone;
      by_timeline[aligned ? kNoIndex : job_.fit_index[member.rank]].push_back(&member);
    }
    for (const auto& [timeline, members] : by_timeline) {
      if (sequence.anonymous) {
        pair_by_ends(entries_of(members, std::nullopt));
        continue;
      }
      line_up(members, sequence.expected_members);
      const std::vector<EntryRef> exchanges = entries_of(members, Function::kSendRecv);
      if (members.size() > 2 && !is_all_to_all(exchanges, members.size())) {
        pair_by_ends(exchanges);
      }
    }
  }

 private:
  /// The operations of the members so far, in order, each with what is known of it.
  struct Profile {
    std::vector<Occurrence> occurrences;
    std::vector<std::uint32_t> drafts;

    void push(const Occurrence& occurrence, std::uint32_t draft) {
      occurrences.push_back(occurrence);
      drafts.push_back(draft);
    }
  };

  const clocksync::ClockFit& fit_of(RankIndex rank) const {
    return clocks_.fits[job_.fit_index[rank]];
  }
  Nanos slack_of(RankIndex rank) const { return clocks_.slack_ns[job_.fit_index[rank]]; }
  std::uint32_t& draft_of(EntryRef member) {
    return job_.ranks[member.rank].entries[member.entry].operation;
  }

  std::vector<EntryRef> entries_of(const std::vector<const Sequence::Member*>& members,
                                   std::optional<Function> only) const {
    std::vector<EntryRef> entries;
    for (const Sequence::Member* member : members) {
      for (const std::uint32_t entry : member->entries) {
        if (!only || job_.signature({member->rank, entry}).function == *only) {
          entries.push_back({member->rank, entry});
        }
      }
    }
    return entries;
  }

  void line_up(const std::vector<const Sequence::Member*>& members, std::int32_t expected) {
    Profile profile;
    Nanos largest_slack = 0;
    for (const Sequence::Member* member : members) {
      const std::vector<Occurrence> own = occurrences_of(job_, *member, fit_of(member->rank));
      const Nanos slack = slack_of(member->rank);
      const std::vector<Pair> pairs =
          pair_in_order(profile.occurrences, own, {slack + largest_slack});
      largest_slack = std::max(largest_slack, slack);

      Profile merged;
      std::size_t i = 0;
      std::size_t j = 0;
      const auto take_unpaired = [&](std::size_t i_end, std::size_t j_end) {
        while (i < i_end || j < j_end) {
          if (j == j_end || (i < i_end && profile.occurrences[i].end <= own[j].end)) {
            merged.push(profile.occurrences[i], profile.drafts[i]);
            ++i;
          } else {
            merged.push(own[j], drafts_.add({expected, true}));
            draft_of({member->rank, member->entries[j++]}) = merged.drafts.back();
          }
        }
      };
      for (const Pair pair : pairs) {
        take_unpaired(pair.left, pair.right);
        Occurrence joined = profile.occurrences[i];
        if (!clocks_.rough) {
          joined.contact.meet(own[j].contact);
        }
        merged.push(joined, profile.drafts[i++]);
        draft_of({member->rank, member->entries[j++]}) = merged.drafts.back();
      }
      take_unpaired(profile.drafts.size(), own.size());
      profile = std::move(merged);
    }
  }

  bool is_all_to_all(const std::vector<EntryRef>& entries, std::size_t members) {
    std::unordered_map<std::uint32_t, std::size_t> sizes;
    for (const EntryRef entry : entries) {
      ++sizes[draft_of(entry)];
    }
    const auto lined_up = std::ranges::count_if(
        entries, [&](EntryRef entry) { return 4 * sizes[draft_of(entry)] > 3 * members; });
    return static_cast<double>(lined_up) >= kAllToAllShare * static_cast<double>(entries.size());
  }

  /// Pairs kernels of different ranks, those whose ends lie closest first.
  void pair_by_ends(std::vector<EntryRef> entries) {
    std::vector<std::pair<Occurrence, EntryRef>> kernels;
    for (const EntryRef entry : entries) {
      kernels.emplace_back(occurrence_of(job_, entry, fit_of(entry.rank)), entry);
      draft_of(entry) = kNoIndex;
    }
    std::ranges::stable_sort(kernels, {}, [](const auto& kernel) { return kernel.first.end; });
    std::vector<std::tuple<Nanos, std::size_t, std::size_t>> candidates;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      for (std::size_t j = i + 1; j < std::min(i + kAnonymousReach, kernels.size()); ++j) {
        const auto& [a, a_entry] = kernels[i];
        const auto& [b, b_entry] = kernels[j];
        const Nanos slack = slack_of(a_entry.rank) + slack_of(b_entry.rank);
        const bool opposite = (a.contact.sends() && b.contact.receives()) ||
                              (a.contact.receives() && b.contact.sends());
        if (a_entry.rank != b_entry.rank && opposite &&
            a.contact.is_causal_with(b.contact, slack)) {
          candidates.emplace_back(b.end - a.end, i, j);
        }
      }
    }
    std::ranges::sort(candidates);
    for (const auto& [gap, i, j] : candidates) {
      std::uint32_t& first = draft_of(kernels[i].second);
      std::uint32_t& second = draft_of(kernels[j].second);
      if (first == kNoIndex && second == kNoIndex) {
        first = second = drafts_.add({2, true});
      }
    }
  }

  Job& job_;
  const WorkingClocks& clocks_;
  Drafts& drafts_;
};

}  // namespace

void match_by_order(Job& job, const std::vector<Sequence>& sequences, const WorkingClocks& clocks,
                    Drafts& drafts) {
  OrderMatcher matcher(job, clocks, drafts);
  for (const Sequence& sequence : sequences) {
    matcher.match(sequence);
  }
}

}  // namespace dprof::analysis

// The shapes of the data. Times are nanoseconds from the run's start.

/** @typedef {{start: number, end: number}} Stretch */
/** @typedef {Stretch & {resolution: number}} Want Nanoseconds a pixel. */
/** @typedef {number | null} Figure Null if it was not measured. */
/** @typedef {Record<string, unknown>} TableRow Keys end in their unit. */

// The report, as `dprof report --format json` gives it, without the figures of each rank in each
// iteration. Only what the page reads by name is listed.

/**
 * @typedef {Record<"span_ns" | "compute_ns" | "comm_ns" | "overlap_pct" | "exposed_comm_ns" |
 *   "exposed_memory_ns" | "idle_ns" | "transfer_ns" | "wait_ns", Figure>} Figures
 *
 * @typedef {Record<"gain_ns" | "gain_pct" | "step_gain_ns" | "step_gain_pct", Figure>} Gain
 *
 * @typedef {object} Finding
 * @property {string} kind
 * @property {number[]} ranks
 * @property {string | null} cause
 * @property {string | null} reason
 * @property {Record<"file" | "function" | "module" | "operator", string | null> & {line: Figure}} where
 * @property {string} iteration_list
 * @property {Figure} gain_ns
 * @property {Figure} gain_pct
 * @property {Figure} step_gain_ns
 * @property {Figure} step_gain_pct
 * @property {string} message
 * @property {string} advice
 * @property {string[]} evidence
 * @property {Figure} example_start_ns
 * @property {Figure} example_end_ns
 *
 * @typedef {"warmup" | "steady" | "slow" | "partial"} IterationClass
 *
 * @typedef {object} Iteration
 * @property {number} index
 * @property {string} name
 * @property {IterationClass} class
 * @property {number} start_ns
 * @property {number} duration_ns
 * @property {Figures} mean
 * @property {{name: string, host_ns: number, gpu_ns: Figure}[]} phases
 *
 * @typedef {object} Row
 * @property {number} rank
 * @property {number | null} device
 * @property {string | null} host
 * @property {boolean} complete
 * @property {boolean} overlap_is_upper_bound
 * @property {string | null} gpu_not_collected
 * @property {Figures} totals
 * @property {Record<string, number>} coordinates By the roles of the layout.
 *
 * @typedef {object} Operation
 * @property {string | null} communicator
 * @property {string} function
 * @property {Figure} bytes
 * @property {number} count
 * @property {Figure} bus_bandwidth_gbps
 * @property {Figure} communicator_size
 * @property {Figure} median_transfer_ns
 * @property {Figure} least_bytes Where the sizes vary.
 * @property {Figure} most_bytes
 *
 * @typedef {object} Quality
 * @property {number} events
 * @property {number} lost_events
 * @property {number[]} missing_ranks
 * @property {Figure} unexplained_pct
 * @property {string[]} warnings
 * @property {{source: string, reason: string}[]} unavailable
 *
 * @typedef {Record<"phase" | "module" | "operator", string | null> &
 *   {iteration: Figure, is_inferred: boolean}} MemoryPlace
 * @typedef {{rank: number, device: number, peak_bytes: number, reserved_bytes: number, capacity_bytes: Figure,
 *   peak_at: MemoryPlace, growth: {bytes_per_step: number} | null}} DeviceMemory
 *
 * @typedef {object} Memory
 * @property {Figure} median_peak_bytes
 * @property {number[]} uneven_ranks
 * @property {DeviceMemory[]} ranks
 * @property {{rank: number, outcome: string, count: number, file: string | null, line: Figure}[]} errors
 *
 * @typedef {object} Report
 * @property {string} name
 * @property {string | null} iteration_source
 * @property {Figure} median_iteration_ns
 * @property {{iterations: number, step_ns: number, mean_step_ns: number, p95_step_ns: number,
 *   mfu_pct: Figure, unmodelled_pct: Figure, mean: Figures} | null} steady
 * @property {Figures} typical
 * @property {"findings" | "healthy" | "inconclusive"} verdict
 * @property {{kind: string, ranks: number[], message: string}[]} blind_spots
 * @property {Finding[]} findings
 * @property {(Gain & {question: string})[]} what_ifs
 * @property {Row[]} ranks
 * @property {Iteration[]} iterations
 * @property {(TableRow & {ranks: number[]})[]} clocks
 * @property {{matched: number, partial: number, unmatched: number}} collectives
 * @property {Operation[]} operations
 * @property {{communicator: string, name: string | null, role: string | null, role_is_inferred: boolean}[]} groups
 * @property {{dimensions: {role: string, size: number, is_inferred: boolean, is_nested: boolean}[],
 *   microbatches: Figure}} layout
 * @property {TableRow[]} links
 * @property {(TableRow & {throttle_reasons: string[]})[]} gpus
 * @property {TableRow[]} traffic
 * @property {Memory | null} memory
 * @property {{iteration: number, before_ns: number, after_ns: number, message: string}[]} changes
 * @property {Quality} quality
 */

// What overview.cpp writes.

/**
 * @typedef {object} Group
 * @property {"job" | "rank" | "host"} kind
 * @property {string} name
 * @property {string} host
 * @property {number} rank
 * @property {number[]} rows Indices into the report's ranks.
 * @property {string[]} sections
 *
 * @typedef {object} ScheduleFacts One pipeline in one step; see parallel_views.h.
 * @property {number} iteration
 * @property {{stage: number, row: number}[]} stages
 * @property {string} strips In Base64.
 * @property {(Stretch & {from_row: number, to_row: number, bytes: Figure, operation: number})[]} transfers
 *
 * @typedef {Stretch & ScheduleFacts} Schedule
 * @typedef {{communicator: string, ranks: number[], bytes: Figure[][]}} Matrix By sender, then receiver.
 *
 * @typedef {object} Overview
 * @property {Report} report
 * @property {{ranks_left_out: number[], iterations: string | null}} filter The chosen iterations; null for all.
 * @property {Record<"first_iteration" | "first_read_iteration" | "unread_events", number> | null} history
 *   Null if all of the run was read from its events.
 * @property {[first: number, median_ns: number][]} pace Of every `iteration_stride` iterations.
 * @property {{index: number, start_ns: number, duration_ns: number}[]} kept The history's that have their events.
 * @property {{rank: number, device: number, capacity_bytes: Figure,
 *   bins: [first: number, floor: number, peak: number, reserved: number][]}[]} memory_courses
 * @property {{key: string, name: string, ns: Figure}[]} budget Of the mean steady step, largest first.
 * @property {{class: IterationClass, iterations: number, total_ns: number}[]} classes
 * @property {Schedule | null} schedule
 * @property {import("./overview/roofline.js").Roofline | null} roofline
 * @property {Matrix[]} all_to_all
 * @property {(Comparison & {title: string, finding: number | null})[]} comparisons
 * @property {{bit: number, name: string}[]} throttle_reasons
 * @property {number} duration_ns
 * @property {Stretch} home Where the timeline opens.
 * @property {number} iteration_count
 * @property {number} iteration_stride The report holds the slowest iteration of every so many.
 * @property {Record<string, Figure[][]>} heat By figure, iteration and row.
 * @property {{row: number | null, rank: number, total_ns: number, waiters_ns: number[]}[]} awaited
 *   A rank that was left out has no row.
 * @property {{count: number, meaning: string, remedy: string, warns: boolean}[]} counters
 * @property {Group[]} groups
 * @property {TableRow[]} kernels
 * @property {TableRow[]} kernel_counters
 * @property {TableRow[]} copies
 * @property {Record<string, number>} omitted How many lines of a table were left out.
 */

// What tile.cpp writes. A lane's slices do not overlap, and each column has a value for each slice,
// -1 for none. `name` and `details` index the tile's lists; `count` is above 1 for merged slices.

/**
 * @typedef {Record<"name" | "details" | "wait" | "operation" | "count", number[]>} Columns
 * @typedef {Columns & Record<"gap" | "length" | "launch_step", number[]>} WireLane
 * @typedef {Columns & {starts: Float64Array, ends: Float64Array, launch: Int32Array}} Lane
 * @typedef {[row: number, start: number, wait: number, length: number]} Member
 * @typedef {Stretch & {group: number, track: string, name: string}} SlicePlace
 * @typedef {{text: string, kernel?: string}} Query Part of a name, or else the id of one kernel.
 * @typedef {{start: number, group: number, tie: number}} Cursor See search_index.h.
 * @typedef {SlicePlace & {tie: number}} Find A match that has not been counted.
 * @typedef {Find & {number: number, total: number}} Match
 */

/**
 * @template AnyLane
 * @typedef {object} TileOf
 * @property {{name: string, section: string, unit: string, lanes: AnyLane[],
 *   values: [time: number, value: Figure][]}[]} tracks
 * @property {[name: string, kind: string, kernel?: string, details?: number][]} names A kernel has
 *   its id too, and details that hold its full name.
 * @property {[start: number, first: number, parts: [operation: number, details: number][]][]} fused
 *   The kernels that hold several operations.
 * @property {TableRow[]} details
 * @property {number} unreadable_events
 */

/**
 * @typedef {TileOf<WireLane>} WireTile
 * @typedef {TileOf<Lane>} Tile
 * @typedef {Tile["tracks"][number]} Track
 * @typedef {{start: number, ends: Float64Array, shares: Uint32Array}} Strip See activity.h.
 */

// What flame.cpp writes. A tree is null if nothing of its kind was recorded.

/**
 * @typedef {{ranks: string, steps: string, run?: "baseline"}} FlamePart
 * @typedef {{subject: FlamePart, baseline: FlamePart | null}} Comparison
 * @typedef {[name: string, kind: string, ns: number, children: WireNode[]]} WireNode
 * @typedef {Record<"gpu" | "python", WireNode | null> & Record<"is_sampled" | "omits_first_step", boolean> &
 *   Record<"ranks" | "ranks_read" | "steps" | "steps_read", number>} Flame
 */

// The page's own.

/**
 * @template Data
 * @typedef {Stretch & {data: Data}} Piece The stretch for which `data` is to be drawn.
 */

/**
 * @typedef {object} HitFacts
 * @property {string} kind
 * @property {string | undefined} kernel Its id, if it is one.
 * @property {string} section
 * @property {string} where
 * @property {TableRow} details
 * @property {number} wait
 * @property {number} operation
 * @property {{operation: number, details: TableRow}[]} parts Its operations, if it has several.
 * @property {boolean} hasLaunch Whether it is a launch, or GPU work that names one.
 * @property {number} count
 *
 * @typedef {SlicePlace & HitFacts} Hit A slice that was picked.
 *
 * @typedef {object} Place Somewhere in the timeline.
 * @property {Stretch} [view]
 * @property {Stretch} [range]
 * @property {number} [rank]
 * @property {SlicePlace} [slice]
 * @property {number} [operation]
 * @property {number} [finding]
 * @property {string} [query]
 * @property {string} [kernel] Narrows the query to the kernel with this id.
 * @property {boolean} [path]
 *
 * @typedef {object} Source
 * @property {string} whyNoDetail Said where `tiles` gives nothing.
 * @property {string} scope "" if it has every event of the run; else words such as " in this file".
 * @property {() => Promise<Overview>} overview
 * @property {(rows: number[], want: Want) => Promise<Map<number, Piece<Strip>[]>>} strips
 * @property {(group: number, want: Want) => Promise<Piece<Tile>[]>} tiles
 * @property {(operation: number) => Promise<Member[]>} members
 * @property {(number: number) => Promise<Stretch | null>} iteration
 * @property {(part: FlamePart) => Promise<Flame>} flame Fails with the reason if it has none.
 * @property {boolean} takesAnyPart Whether `flame` has more than the overview's comparisons.
 * @property {() => Promise<string>} baselineName Of the other run; "" without one.
 * @property {(slice: SlicePlace) => Promise<SlicePlace[]>} linked Its launch, or its GPU work.
 * @property {(query: Query, from: Cursor, backwards: boolean) => Promise<Match | null>} search
 * @property {(query: Query, from: Cursor, backwards: boolean) => Promise<Find | null>} [scan]
 *   Looks for under a second, for when `search` has to wait for its index.
 * @property {(stretch: Stretch, groups: Group[]) =>
 *   Promise<{address: string, extension: string}>} forPerfetto
 */

export {};

// Level 0 is the updates in sorted order, and each further level has sums of groups of the one below.
const auto at = unravel(i, shape);
const Index line = offset(at, line_strides), item = offset(at, item_strides);
const Index x_start = offset(at, x_strides), sums_start = offset(at, sums_strides);
const auto place = [&](int level, Index group) {
#pragma unroll 1
    for (int lower = 1; lower < level; lower++) group += len >> lower * FAN_BITS;
    return sums_start + group * steps[1];
};
const auto update = [&](Index entry) -> T {
    const T own = x[x_start + entry * steps[0]];
#ifdef GATHERS
    // Another kernel reports a bad source.
    const long long source = sources[entry * table_steps[1]];
    return times(own, Word(source) < Word(table_len) ? table[offset(at, table_strides) + Index(source) * table_steps[0]] : T(0));
#else
    return own;
#endif
};
Wide<T> total = 0;
const auto add = [&](int level, Index begin, Index end) {
    if (level == 0) {
        // Each update takes a chain of loads, so several are under way at once.
        constexpr int AHEAD = 4;
#pragma unroll 1
        for (Index first = begin; first < end; first += AHEAD) {
            T updates[AHEAD];
#pragma unroll
            for (int k = 0; k < AHEAD; k++) updates[k] = update(order[line * len + min(first + k, end - 1)]);
#pragma unroll
            for (int k = 0; k < AHEAD; k++)
                if (first + k < end) total = plus(total, Wide<T>(updates[k]));
        }
    } else {
        const Index first = place(level, 0);
#pragma unroll 4
        for (Index k = begin; k < end; k++) total = plus(total, sums[first + k * steps[1]]);
    }
};

// A thread loads several elements before it needs the first, and so waits only once for them.
constexpr int AHEAD = 8;
#pragma unroll 1
for (Index at = begin + lane; at < end; at += AHEAD * width) {
    T values[AHEAD];
#pragma unroll
    for (int k = 0; k < AHEAD; k++) values[k] = element(min(at + k * width, end - 1));
#pragma unroll
    for (int k = 0; k < AHEAD; k++)
        if (at + k * width < end) total = combine(total, values[k]);
}
total = across_team(total, combine);
if (is_leader) y[part] = total;

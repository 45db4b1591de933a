// Merges neighbouring runs of `order`. Each element finds its place by a search in the other run.
// Only the first `kept` elements of a run are in order, and no others can be among the next run's.
const Index at = i / inner % len, start = i - at * inner;
if (at % run >= kept) continue;
const long long own = order[i];
const T value = x[start + own * inner];
const Index pair = at / (2 * run) * (2 * run), other = at - pair < run ? pair + run : pair;
const Index rivals = run < kept ? run : kept;
Index low = other, high = other + rivals < len ? other + rivals : len;
while (low < high) {
    const Index middle = (low + high) / 2;
    const long long rival = order[start + middle * inner];
    const T a = descending ? x[start + rival * inner] : value, b = descending ? value : x[start + rival * inner];
    const bool is_ahead = beats(a, b) || (!beats(b, a) && rival < own);
    if (is_ahead) low = middle + 1;
    else high = middle;
}
y[start + (pair + at % run + low - other) * inner] = own;

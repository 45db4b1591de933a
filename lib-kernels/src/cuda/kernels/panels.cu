// The block's threads fill a tile with `entry(row, column)`. Neighbours take neighbouring rows, or columns.
// A row of the tile has one more element, so that a column lies in all banks.
template <int ROWS, class F> DEVICE void fill(double (&tile)[ROWS][PANEL + 1], bool along_rows, F entry) {
    constexpr int THREADS = BLOCK_THREADS, EACH = ROWS * PANEL / THREADS;
    const auto row = [&](int k) -> int { return along_rows ? (threadIdx.x + k * THREADS) % ROWS : (threadIdx.x + k * THREADS) / PANEL; };
    const auto column = [&](int k) -> int { return along_rows ? (threadIdx.x + k * THREADS) / ROWS : threadIdx.x % PANEL; };
    double values[EACH];
#pragma unroll
    for (int k = 0; k < EACH; k++) values[k] = entry(row(k), column(k));
#pragma unroll
    for (int k = 0; k < EACH; k++) tile[row(k)][column(k)] = values[k];
}

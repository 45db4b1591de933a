// One block factors a panel in Crout's order, which writes each entry only twice. `partners` gets the row that each
// step exchanges with its own.
__shared__ double upper[PANEL][PANEL], peaks[PANEL];
__shared__ Index places[PANEL];
const Index matrix = job;
const int lane = threadIdx.x % PANEL, warp = threadIdx.x / PANEL;
for (int j = 0; j <= columns; j++) {
    // A matrix with a pivot of zero is refused later, as singular. It must not turn to NaN first.
    const double pivot = j == 0 || upper[j - 1][j - 1] == 0 ? 1 : upper[j - 1][j - 1];
    double peak = -1;
    Index place = j;
    for (Index row = j + threadIdx.x; row < rows; row += blockDim.x) {
        double rest = j < columns ? w(matrix, row, j) : 0;
        const double last = j > 0 ? w(matrix, row, j - 1) / pivot : 0;
        if (j < columns) {
#pragma unroll 8
            for (int k = 0; k < j - 1; k++) rest = fma(-w(matrix, row, k), upper[k][j], rest);
            if (j > 0) rest = fma(-last, upper[j - 1][j], rest);
            w(matrix, row, j) = rest;
            if (fabs(rest) > peak) peak = fabs(rest), place = row;
        }
        if (j > 0) w(matrix, row, j - 1) = last;
    }
    if (j == columns) break;

    const auto across_warp = [&] {
#pragma unroll
        for (int bit = 1; bit < PANEL; bit *= 2) {
            const double other_peak = __shfl_xor_sync(~0u, peak, bit);
            const Index other_place = __shfl_xor_sync(~0u, place, bit);
            if (other_peak > peak || (other_peak == peak && other_place < place)) peak = other_peak, place = other_place;
        }
    };
    across_warp();
    if (lane == 0) peaks[warp] = peak, places[warp] = place;
    __syncthreads();
    if (warp == 0) {
        if (lane * PANEL < blockDim.x) peak = peaks[lane], place = places[lane];
        across_warp();
        // Each lane takes a column. The pivot's row moves up, and becomes a row of U.
        const double chosen = lane < columns ? w(matrix, place, lane) : 0;
        if (lane < columns) w(matrix, place, lane) = w(matrix, j, lane);
        double rest = chosen;
#pragma unroll 4
        for (int k = 0; k < j; k++) {
            const double factor = __shfl_sync(~0u, chosen, k);
            if (lane > j) rest = fma(-factor, upper[k][lane], rest);
        }
        upper[j][lane] = rest;
        if (lane < columns) w(matrix, j, lane) = rest;
        if (lane == 0) partners[matrix * PANEL + j] = place;
    }
    __syncthreads();
}

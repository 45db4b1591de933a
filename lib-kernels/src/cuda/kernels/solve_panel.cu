// Each warp solves the panel's diagonal part for one right side. The block then takes those unknowns out of a band of
// the equations below.
constexpr int WARPS = BLOCK_THREADS / PANEL;
__shared__ double panel[PANEL + BAND][PANEL + 1], known[WARPS][PANEL];
const Index band = job % bands, first_side = job / bands % groups * WARPS, matrix = job / bands / groups;
const int lane = threadIdx.x % PANEL, warp = threadIdx.x / PANEL, own_sides = min(Index(WARPS), sides - first_side);
const auto row_of = [&](int row) -> Index { return row < PANEL ? row : row + band * BAND; };
const bool has_unknown = warp < own_sides && lane < columns;
double unknown = has_unknown ? b(matrix, lane, first_side + warp) : 0;
fill(panel, a.has_dense_columns(), [&](int row, int j) -> double {
    return row_of(row) < rows && j < columns ? double(a(matrix, row_of(row), j)) : double(row == j);
});
__syncthreads();
if (warp < own_sides) {
    // The steps multiply by a pivot's inverse, so that none waits for a division. A subnormal pivot has no inverse.
    const double pivot = is_unit ? 1 : panel[lane][lane], boost = fabs(pivot) < 0x1p-1000 ? 0x1p100 : 1;
    const double inverse = 1 / (pivot * boost);
#pragma unroll
    for (int j = 0; j < PANEL - 1; j++) {
        const double factor = panel[lane][j], earlier = __shfl_sync(~0u, unknown * inverse * boost, j);
        if (lane > j) unknown = fma(-factor, earlier, unknown);
    }
    unknown /= pivot;
    known[warp][lane] = unknown;
    if (has_unknown && band == 0) x(matrix, lane, first_side + warp) = unknown;
}
__syncthreads();
for (int at = threadIdx.x; at < BAND * own_sides; at += WARPS * PANEL) {
    const int row = PANEL + at % BAND, side = at / BAND;
    if (row_of(row) >= rows) continue;
    double& rest = b(matrix, row_of(row), first_side + side);
    double terms = 0;
#pragma unroll
    for (int j = 0; j < PANEL; j++) terms = fma(panel[row][j], known[side][j], terms);
    rest -= terms;
}

// Each thread keeps one row of the panel in registers. The first warp has the diagonal part, and the others a band
// below it. The square roots come last, so that no step waits for one.
__shared__ double published[PANEL][PANEL], inverse_roots[PANEL];
const Index matrix = job / bands, band = job % bands;
const bool is_top = threadIdx.x < PANEL;
const Index row = threadIdx.x + (is_top ? 0 : band * BAND);
double x[PANEL];
#pragma unroll
for (int j = 0; j < PANEL; j++) x[j] = row < rows && j < columns ? w(matrix, row, j) : double(row == j);
#pragma unroll
for (int j = 0; j < PANEL; j++) {
    if (is_top) published[j][row] = x[j];
    __syncthreads();
    const double ratio = x[j] / published[j][j];
#pragma unroll
    for (int later = j + 1; later < PANEL; later++) x[later] = fma(-ratio, published[j][later], x[later]);
}
const bool writes = row < rows && (!is_top || band == 0);
if (is_top) {
    const double pivot = published[row][row], root = sqrt(pivot);
    inverse_roots[row] = 1 / root;
    if (writes) y(matrix, row, row) = root;
    if (writes && !is_pivot(pivot, a(matrix, row, row) - pivot)) refuse(matrix, true);
}
__syncthreads();
#pragma unroll
for (int j = 0; j < PANEL; j++) {
    if (!writes || j >= row) continue;
    y(matrix, row, j) = x[j] * inverse_roots[j];
    // Other blocks are still reading the diagonal part.
    if (!is_top) w(matrix, row, j) = x[j] * inverse_roots[j];
}

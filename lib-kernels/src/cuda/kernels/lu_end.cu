// A warp rounds one row of the factors, and judges its pivot.
const Index lane = i % PANEL, row = i / PANEL % rows, matrix = i / PANEL / rows;
double terms = 0;
#pragma unroll 4
for (Index j = lane; j < columns; j += PANEL) {
    const double entry = w(matrix, row, j);
    if (j < row) terms += fabs(entry * w(matrix, j, row));
    if (!is_finite(T(entry))) refuse(matrix, false);
    y(matrix, row, j) = entry;
}
for (int bit = 1; bit < PANEL; bit *= 2) terms += __shfl_xor_sync(~0u, terms, bit);
if (lane == 0 && !is_pivot(fabs(w(matrix, row, row)), terms)) refuse(matrix, true);

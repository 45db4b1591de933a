// A warp gives one column the panel's exchanges of rows. To the right of the panel, it then solves for the column's
// part of U.
const Index lane = i % PANEL, column = i / PANEL % columns, matrix = i / PANEL / columns;
if (column >= first && column < first + width) continue;
const bool has_row = lane < width;
const Index partner = has_row ? Index(partners[matrix * PANEL + lane]) : lane;

// The rows that end in this lane's row and in its partner, found by undoing the exchanges.
Index to_top = lane, to_partner = partner;
for (int j = width - 1; j >= 0; j--) {
    const Index other = __shfl_sync(~0u, partner, j);
    to_top = to_top == j ? other : to_top == other ? j : to_top;
    to_partner = to_partner == j ? other : to_partner == other ? j : to_partner;
}
double x = has_row ? w(matrix, to_top, column) : 0;
const double displaced = has_row ? w(matrix, to_partner, column) : 0;
__syncwarp();
if (has_row && partner >= width) w(matrix, partner, column) = displaced;
// The last column only numbers the rows. A panel with any other column to its right is whole.
if (column > first && column < columns - 1) {
#pragma unroll 16
    for (int j = 0; j < PANEL; j++) {
        const double factor = w(matrix, lane, first + j), known = __shfl_sync(~0u, x, j);
        if (lane > j) x = fma(-factor, known, x);
    }
}
if (has_row) w(matrix, lane, column) = x;

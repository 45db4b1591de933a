// One tile of `c`. Its 16 × 16 threads each keep 4 × 4 entries in registers.
constexpr int SIDE = 16, EACH = TILE / SIDE;
static_assert(SIDE * SIDE == BLOCK_THREADS);
__shared__ double left[TILE][PANEL + 1], right[TILE][PANEL + 1];
const Index down = (rows + TILE - 1) / TILE, across = (columns + TILE - 1) / TILE;
const Index top = job % down * TILE, side = job / down % across * TILE, matrix = job / down / across;
if (is_lower && side > top) continue;
const int own_row = threadIdx.x % SIDE, own_column = threadIdx.x / SIDE;
const auto each = [&](auto visit) {
#pragma unroll
    for (int j = 0; j < EACH; j++)
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            const Index row = top + own_row + i * SIDE, column = side + own_column + j * SIDE;
            if (row < rows && column < columns) visit(c(matrix, row, column), i, j);
        }
};

double rest[EACH][EACH] = {};
each([&](double entry, int i, int j) { rest[i][j] = entry; });
fill(left, a.has_dense_columns(), [&](int row, int term) { return a(matrix, min(top + row, rows - 1), term); });
fill(right, !b.has_dense_columns(), [&](int column, int term) { return b(matrix, term, min(side + column, columns - 1)); });
__syncthreads();
#pragma unroll 8
for (int term = 0; term < PANEL; term++)
#pragma unroll
    for (int i = 0; i < EACH; i++)
#pragma unroll
        for (int j = 0; j < EACH; j++)
            rest[i][j] = fma(-left[own_row + i * SIDE][term], right[own_column + j * SIDE][term], rest[i][j]);
each([&](double& entry, int i, int j) { entry = rest[i][j]; });

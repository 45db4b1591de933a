/* The sign of the first of a column's largest elements. The column is one of an n x n matrix. */
static double luxel_orient_f64(const double *column, ptrdiff_t n, double near_largest) {
    double largest = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        largest = fmax(largest, fabs(column[i * n]));
    }
    while (fabs(*column) < near_largest * largest) {
        column += n;
    }
    return *column < 0 ? -1 : 1;
}

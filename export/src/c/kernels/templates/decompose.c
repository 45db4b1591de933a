/* The matrix is scaled to about one, so that no square overflows. */
double unit = 0;
for (ptrdiff_t at = 0; at < m * n; at++) {
    if (!isfinite(a[at])) {
        return ${LIBRARY}_NOT_FINITE;
    }
    unit = fmax(unit, fabs((double)a[at]));
}
unit = unit > 0 ? ldexp(1, ilogb(unit)) : 1;
for (ptrdiff_t at = 0; at < m * n; at++) {
    w[at] = (double)a[at] / unit;
}
${decompose}
for (ptrdiff_t at = 0; at < rows * n; at++) {
    if (!isfinite(out[at])) {
        return ${LIBRARY}_NOT_FINITE;
    }
}

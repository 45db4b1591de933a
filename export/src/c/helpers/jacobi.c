/* Hestenes' one-sided Jacobi method. It rotates the columns of the m x n matrix w until they are orthogonal, and
those of an n x n identity, which it puts below w, with them. The elements of w must be about one at most. */
static void luxel_jacobi_f64(double *w, ptrdiff_t m, ptrdiff_t n) {
    const double tolerance = DBL_EPSILON * sqrt((double)m);
    for (ptrdiff_t at = 0; at < n * n; at++) {
        w[m * n + at] = at / n == at % n;
    }
    bool has_rotated = true;
    for (int sweep = 0; sweep < 60 && has_rotated; sweep++) {
        has_rotated = false;
        for (ptrdiff_t first = 0; first < n; first++) {
            for (ptrdiff_t second = first + 1; second < n; second++) {
                double alpha = 0, beta = 0, overlap = 0;
                for (ptrdiff_t i = 0; i < m; i++) {
                    const double x = w[i * n + first], y = w[i * n + second];
                    alpha += x * x;
                    beta += y * y;
                    overlap += x * y;
                }
                /* A column this short is rounding error. */
                if (fabs(overlap) <= tolerance * sqrt(alpha * beta) || fmin(alpha, beta) < 1e-72) {
                    continue;
                }
                const double zeta = (beta - alpha) / (2 * overlap);
                const double tangent = (zeta < 0 ? -1 : 1) / (fabs(zeta) + sqrt(1 + zeta * zeta));
                const double cosine = 1 / sqrt(1 + tangent * tangent), sine = cosine * tangent;
                for (ptrdiff_t i = 0; i < m + n; i++) {
                    const double x = w[i * n + first], y = w[i * n + second];
                    w[i * n + first] = cosine * x - sine * y;
                    w[i * n + second] = sine * x + cosine * y;
                }
                has_rotated = true;
            }
        }
    }
}

for (ptrdiff_t i = 0; i < n; i++) {
    if (!luxel_is_pivot_${suffix}(fabs${libm}(a[i * n + i]), 0)) {
        return isfinite(a[i * n + i]) ? ${LIBRARY}_SINGULAR : ${LIBRARY}_NOT_FINITE;
    }
}

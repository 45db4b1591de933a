/* Whether a pivot stands out from the rounding of the terms that were taken from it. */
static inline bool luxel_is_pivot_${suffix}(${type} pivot, double terms) {
    return isfinite(pivot) && (double)pivot > (double)${epsilon} * terms;
}

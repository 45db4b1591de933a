/* Gives p and sets n such that exp(x) = 2^n (1 + p), by Taylor's series. x must be finite. */
static inline ${type} luxel_reduce_exp_${suffix}(${type} x, int32_t *n) {
    *n = (int32_t)(x * 1.4426950408889634${libm} + copysign${libm}(0.5${libm}, x));
    const ${type} r = (x - (${type})*n * ${ln_2_high}) - (${type})*n * ${ln_2_low};
    ${series}
    return luxel_multiply_add_${suffix}(r * r, p, r);
}

static inline ${type} luxel_multiply_add_${suffix}(${type} a, ${type} b, ${type} c) {
#ifdef FP_FAST_FMA${LIBM}
    return fma${libm}(a, b, c);
#else
    return a * b + c;
#endif
}

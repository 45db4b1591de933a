// The 16-bit floats, which are only stored. They convert with the CPU's bits, and need no header.

struct Bf16 {
    unsigned short bits;
    Bf16() = default;
    DEVICE Bf16(float x) {
        const unsigned wide = __float_as_uint(x);
        bits = (x != x ? wide | 0x400000 : wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }
    DEVICE operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

struct F16 {
    unsigned short bits;
    F16() = default;
    DEVICE F16(float x) {
        // Adding a power of two whose last place is that of the result makes the processor round.
        const unsigned wide = __float_as_uint(x), least_normal = 113 << 23;
        const unsigned exponent = greater(wide & 0x7f800000, least_normal);
        const unsigned rounder = exponent + (13 << 23);
        const unsigned places = __float_as_uint(fabs(x) + __uint_as_float(rounder)) - rounder;
        const unsigned finite = ((exponent - least_normal) >> 13) + places;
        bits = (wide >> 16 & 0x8000) | (fabs(x) < 65520.0f ? finite : x != x ? 0x7e00 : 0x7c00);
    }
    DEVICE operator float() const {
        const unsigned size = bits & 0x7fff, normal = (size << 13) + (112 << 23);
        const unsigned finite = size < 0x400 ? __float_as_uint(size * 0x1p-24f) : normal;
        return __uint_as_float(unsigned(bits & 0x8000) << 16 | finite | (size < 0x7c00 ? 0 : 0x7f800000));
    }
};

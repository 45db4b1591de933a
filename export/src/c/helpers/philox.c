/* Philox4x32-10, with Luxel's counters: the bits of one element of a draw. */
static uint64_t luxel_philox_i64(uint64_t key, uint64_t draw, uint64_t element) {
    uint32_t a = (uint32_t)(element / 2), b = (uint32_t)(element / 2 >> 32);
    uint32_t c = (uint32_t)draw, d = (uint32_t)(draw >> 32);
    uint32_t low_key = (uint32_t)key, high_key = (uint32_t)(key >> 32);
    for (int pass = 0; pass < 10; pass++) {
        const uint64_t first = UINT64_C(0xD2511F53) * a, second = UINT64_C(0xCD9E8D57) * c;
        a = (uint32_t)(second >> 32) ^ b ^ low_key;
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ high_key;
        d = (uint32_t)first;
        low_key += UINT32_C(0x9E3779B9);
        high_key += UINT32_C(0xBB67AE85);
    }
    return element % 2 == 0 ? (uint64_t)b << 32 | a : (uint64_t)d << 32 | c;
}

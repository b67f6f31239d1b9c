/* Runs of values of any dtype, stride and byte order, as the working precision. */

INLINE float from_half(uint16_t half)
{
    union { uint32_t bits; float value; } normal, tiny, result;
    uint32_t exponent = half & 0x7c00, shifted = (uint32_t)(half & 0x7fff) << 13;
    normal.bits = shifted + (exponent == 0x7c00 ? 224u << 23 : 112u << 23);
    tiny.value = (float)(half & 0x3ff) * 0x1p-24f;
    uint32_t is_tiny = -(uint32_t)(exponent == 0);
    result.bits = (tiny.bits & is_tiny) | (normal.bits & ~is_tiny) | (uint32_t)(half & 0x8000) << 16;
    return result.value;
}

/* The contiguous loop stands apart so that it is vectorised. */
#define CONVERT(dtype, type, value)                                                   \
    case dtype:                                                                       \
        if (stride == sizeof(type))                                                   \
            for (Index i = 0; i < count; i++) {                                       \
                type x;                                                               \
                memcpy(&x, source + i * sizeof(type), sizeof(type));                  \
                out[i] = value;                                                       \
            }                                                                         \
        else                                                                          \
            for (Index i = 0; i < count; i++) {                                       \
                type x;                                                               \
                memcpy(&x, source + i * stride, sizeof(type));                        \
                out[i] = value;                                                       \
            }                                                                         \
        break

static void convert_native(Dtype dtype, const char *restrict source, Index stride, Index count,
                           real *restrict out)
{
    switch (dtype) {
        CONVERT(BOOL, uint8_t, x != 0);
        CONVERT(I8, int8_t, x);
        CONVERT(U8, uint8_t, x);
        CONVERT(I16, int16_t, x);
        CONVERT(U16, uint16_t, x);
        CONVERT(I32, int32_t, x);
        CONVERT(U32, uint32_t, x);
        CONVERT(I64, int64_t, x);
        CONVERT(U64, uint64_t, x);
        CONVERT(F16, uint16_t, from_half(x));
        CONVERT(F32, float, x);
        CONVERT(F64, double, x);
        CONVERT(LONG_DOUBLE, long double, x);
    }
}

static void convert(const Matrix *X, const char *source, Index stride, Index count, real *out)
{
    if (!X->swapped) {
        convert_native(X->dtype, source, stride, count, out);
        return;
    }
    enum { BATCH = 64 };
    char native[BATCH * sizeof(long double)];
    const Index size = X->itemsize;
    for (Index first = 0; first < count; first += BATCH) {
        Index batch = smaller(BATCH, count - first);
        for (Index i = 0; i < batch; i++)
            for (Index byte = 0; byte < size; byte++)
                native[i * size + byte] = source[(first + i) * stride + size - 1 - byte];
        convert_native(X->dtype, native, size, batch, out + first);
    }
}

/* Whether a run with this stride can be read where it lies. */
INLINE int is_real(const Matrix *X, Index stride)
{
    return X->dtype == REAL_DTYPE && !X->swapped && stride == sizeof(real);
}

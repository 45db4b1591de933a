/* A network that maps a pendulum's angle and angular velocity to its angular acceleration. */

#ifndef SURROGATE_H
#define SURROGATE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers in one sample, and in its result. */
#define SURROGATE_INPUTS 2
#define SURROGATE_OUTPUTS 1

typedef struct Surrogate Surrogate;

typedef enum SurrogateStatus {
    SURROGATE_OK = 0,
    SURROGATE_BAD_ARGUMENT = 1, /* A pointer is null or not aligned, or a length is wrong. */
    SURROGATE_ERROR = 2,        /* Luxel gave an error, as for weights that do not fit. */
    SURROGATE_PANIC = 3         /* A panic was caught. The handle can still be used. */
} SurrogateStatus;

/* Makes a handle with the weights that are built in. After a failure, *out is NULL. */
SurrogateStatus surrogate_new(Surrogate **out);

/* The same from the bytes of a safetensors file. They need no alignment, and are not kept. */
SurrogateStatus surrogate_from_bytes(const void *weights, size_t len, Surrogate **out);

/* Writes the results for the samples in x, which follow one another, to y. The lengths count
 * numbers. The arrays may overlap, and a failure leaves y unchanged. Threads may share a handle. */
SurrogateStatus surrogate_predict(const Surrogate *surrogate, const double *x, size_t x_len,
                                  double *y, size_t y_len);

/* Frees a handle that no thread uses any more. NULL is ignored. */
void surrogate_free(Surrogate *surrogate);

/* The message of this thread's last failure, in UTF-8, or "". The library owns it, and it is valid
 * until the thread fails again or ends. */
const char *surrogate_last_error(void);

/* Panics inside the library, and so returns SURROGATE_PANIC. It is for testing a host. */
SurrogateStatus surrogate_test_panic(void);

#ifdef __cplusplus
}
#endif

#endif

/* The fft op, in double precision: Stockham's transform over the prime factors of the length. A
 * length with a large factor becomes a convolution at a power of two, by Bluestein's method. */
#include "kernels/base/context.h"
#include "kernels/base/element.h"
#include "kernels/base/view.h"
#include "kernels/cpu/portable/table.h"
#include "kernels/cpu/tasks.h"

#include <math.h>

/* A pass of radix p costs p products an element, and Bluestein's method about a hundred in all. */
enum {
    LARGEST_RADIX = 61
};

/* C's complex types multiply through a library call that looks for infinities. */
typedef struct phasor {
    double re, im;
} phasor;

typedef struct fft_job {
    const tvmb_call *call;
    int64_t length;
    int64_t size;  /* of the transforms that are taken: the length, or Bluestein's power of two */
    phasor *roots; /* [size]: exp(-2 pi i k / size) */
    phasor *chirp; /* [length]: exp(-pi i k^2 / length); NULL without Bluestein's method */
    phasor *response; /* [size]: the transform of the conjugate chirp, over `size` */
    phasor *buffers;  /* two of `size` for each worker */
    stop_signal *stop;
} fft_job;

/* The condition of a loop over one signal, which may be very long. */
static bool goes_on(const fft_job *job, int64_t k, int64_t end)
{
    return k < end && !must_stop_at(job->stop, k);
}

static phasor times(phasor a, phasor b)
{
    return (phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static phasor conjugate(phasor a)
{
    return (phasor){a.re, -a.im};
}

/* exp(-2 pi i numerator / denominator), exact at the quarter turns. */
static phasor root_of_unity(int64_t numerator, int64_t denominator)
{
    const double quarter_turn = 1.57079632679489661923;
    static const phasor quarters[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
    double angle = quarter_turn * (double)(4 * numerator % denominator) / (double)denominator;
    return times(quarters[4 * numerator / denominator], (phasor){cos(angle), -sin(angle)});
}

/* 0 if there is none up to LARGEST_RADIX. */
static int64_t smallest_factor(int64_t number)
{
    for (int64_t factor = 2; factor <= LARGEST_RADIX; factor++) {
        if (number % factor == 0)
            return factor;
    }
    return 0;
}

/* `from` holds transforms of length `done`, of each of the interleaved subsequences. This joins
 * them `radix` at a time. */
static void run_pass(const fft_job *job, const phasor *from, phasor *to, int64_t done,
                     int64_t radix)
{
    int64_t spacing = job->size / radix;
    int64_t groups = spacing / done;
    for (int64_t group = 0; group < groups; group++) {
        for (int64_t frequency = 0, k = 0; frequency < done * radix; frequency++) {
            if (must_stop_at(job->stop, group * done * radix + frequency))
                return;
            const phasor *terms = from + group * done + k;
            phasor sum = terms[0];
            for (int64_t term = 1, angle = 0; term < radix; term++) {
                angle += frequency * groups;
                angle -= angle >= job->size ? job->size : 0;
                phasor turned = times(terms[term * spacing], job->roots[angle]);
                sum = (phasor){sum.re + turned.re, sum.im + turned.im};
            }
            *to++ = sum;
            k = k + 1 < done ? k + 1 : 0;
        }
    }
}

/* Overwrites both buffers, and returns the one that holds the result. */
static phasor *transform(const fft_job *job, phasor *values, phasor *spare)
{
    for (int64_t done = 1, radix = 0; done < job->size; done *= radix) {
        radix = smallest_factor(job->size / done);
        run_pass(job, values, spare, done, radix);
        phasor *result = spare;
        spare = values;
        values = result;
    }
    return values;
}

static phasor *transform_by_convolution(const fft_job *job, phasor *values, phasor *spare)
{
    for (int64_t k = 0; goes_on(job, k, job->size); k++)
        values[k] = k < job->length ? times(values[k], job->chirp[k]) : (phasor){0};
    const phasor *spectrum = transform(job, values, spare);
    for (int64_t k = 0; goes_on(job, k, job->size); k++)
        values[k] = conjugate(times(spectrum[k], job->response[k]));
    const phasor *convolved = transform(job, values, spare);
    for (int64_t k = 0; goes_on(job, k, job->length); k++)
        values[k] = times(conjugate(convolved[k]), job->chirp[k]);
    return values;
}

static void prepare_convolution(fft_job *job)
{
    phasor *filter = job->buffers;
    for (int64_t k = 0; goes_on(job, k, job->size); k++)
        filter[k] = (phasor){0};
    for (int64_t k = 0, square = 0; goes_on(job, k, job->length); k++) {
        job->chirp[k] = root_of_unity(square, 2 * job->length);
        filter[k] = filter[(job->size - k) % job->size] = conjugate(job->chirp[k]);
        square = (square + 2 * k + 1) % (2 * job->length);
    }
    const phasor *spectrum = transform(job, filter, filter + job->size);
    for (int64_t k = 0; goes_on(job, k, job->size); k++)
        job->response[k] = times(spectrum[k], (phasor){1 / (double)job->size});
}

/* The inverse is the transform of the conjugate, conjugated and scaled. */
static void transform_rows(void *argument, int64_t begin, int64_t end, int worker)
{
    const fft_job *job = argument;
    const tvmb_view *x = job->call->inputs[0];
    void *y = job->call->outputs[0]->data;
    bool inverse = ((const fft_attributes *)job->call->attributes)->inverse;
    double sign = inverse ? -1 : 1;
    double scale = inverse ? 1 / (double)job->length : 1;
    phasor *values = job->buffers + 2 * job->size * worker;

    for (int64_t row = begin; row < end; row++) {
        int64_t first = 2 * row * job->length;
        for (int64_t k = 0; goes_on(job, k, job->length); k++) {
            values[k].re = element_load(x->dtype, x->data, first + 2 * k).f;
            values[k].im = element_load(x->dtype, x->data, first + 2 * k + 1).f * sign;
        }
        const phasor *result = job->chirp
                                   ? transform_by_convolution(job, values, values + job->size)
                                   : transform(job, values, values + job->size);
        for (int64_t k = 0; goes_on(job, k, job->length); k++) {
            element_store(x->dtype, y, first + 2 * k, (scalar){.f = result[k].re * scale});
            element_store(x->dtype, y, first + 2 * k + 1,
                          (scalar){.f = result[k].im * scale * sign});
        }
    }
}

static int64_t signal_length(const tvmb_call *call)
{
    return call->inputs[0]->shape[call->inputs[0]->rank - 2];
}

/* The plan is the size. */
static tvmb_status plan_fft(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    int64_t length = signal_length(call);
    int64_t rest = length;
    for (int64_t factor; (factor = smallest_factor(rest));)
        rest /= factor;
    int64_t size = rest == 1 ? length : 1;
    while (rest != 1 && size / 2 < length)
        size *= 2;
    *(int64_t *)plan = size;
    return plan_buffers(3 + 2 * call->threads, size, sizeof(phasor), scratch_size);
}

static tvmb_status run_fft(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    int64_t size = *(const int64_t *)plan;
    phasor *scratch = tvmb_scratch(context);
    fft_job job = {call,
                   signal_length(call),
                   size,
                   .roots = scratch,
                   .buffers = scratch + 3 * size,
                   .stop = context->stop};
    for (int64_t k = 0; goes_on(&job, k, size); k++)
        job.roots[k] = root_of_unity(k, size);
    if (size != job.length) {
        job.chirp = scratch + size;
        job.response = scratch + 2 * size;
        prepare_convolution(&job);
    }
    const int64_t typical_products = 16;
    int64_t rows = view_element_count(call->inputs[0]) / (2 * job.length);
    parallel_ranges(context, rows, size * typical_products * SCALAR_COST, transform_rows, &job);
    return NULL;
}

const tvmb_implementation fft_portable = {
    PORTABLE_IMPLEMENTATION(fft),
    .plan_size = sizeof(int64_t),
    .plan = plan_fft,
    .run = run_fft,
};

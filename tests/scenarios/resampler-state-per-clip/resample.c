#include <stdlib.h>

enum { PHASES = 512, TAPS = 48 };

typedef struct {
    double ratio;
    float *bank;
} resampler;

resampler *resampler_new(double ratio) {
    resampler *r = malloc(sizeof *r);
    r->ratio = ratio;
    r->bank = malloc(sizeof(float) * PHASES * TAPS);
    for (int p = 0; p < PHASES; p++)
        for (int t = 0; t < TAPS; t++) {
            float d = t - TAPS / 2 - (float)p / PHASES;
            r->bank[p * TAPS + t] = 0.3f / (1 + d * d);
        }
    return r;
}

void resampler_run(const resampler *r, const float *in, float *out, int count) {
    for (int i = 0; i < count; i++) {
        double at = i * r->ratio;
        const float *taps = r->bank + (int)((at - (int)at) * PHASES) * TAPS;
        out[i] = 0;
        for (int t = 0; t < TAPS; t++)
            out[i] += taps[t] * in[(int)at + t];
    }
}

void resampler_delete(resampler *r) {
    free(r->bank);
    free(r);
}

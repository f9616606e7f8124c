#include <stdlib.h>

enum { PIXELS = 256, SAMPLES = 48000 };

typedef struct { float *video, *audio; } Reader;

Reader *av_open(unsigned clip, int with_audio) {
    Reader *reader = calloc(1, sizeof *reader);
    reader->video = malloc(PIXELS * sizeof(float));
    for (int i = 0; i < PIXELS; i++) reader->video[i] = rand_r(&clip) / (float)RAND_MAX;
    if (with_audio) {
        reader->audio = malloc(SAMPLES * sizeof(float));
        for (int i = 0; i < SAMPLES; i++) reader->audio[i] = rand_r(&clip) / (float)RAND_MAX;
    }
    return reader;
}

void av_read(const Reader *reader, float *out) {
    for (int i = 0; i < PIXELS; i++)
        out[i] = reader->video[i] + (reader->audio ? 0.1f * reader->audio[i * (SAMPLES / PIXELS)] : 0);
}

void av_close(Reader *reader) {
    free(reader->video);
    free(reader);
}

about: "From the first step, the one DataLoader worker draws target heatmaps pixel by pixel, and the card works for a tenth of the time. The job never slows: it was always like this. One bar per epoch."
command: [python, train.py]
needs: [torch, numpy, tqdm, gcc]
env: {OMP_NUM_THREADS: "1"}
gpu: true
seconds: 45
expect:
  - kind: gpu_idle
    cause: input_pipeline
    role: dataloader_worker
    file: poses.py
    function: draw_heatmap
    lines: [10, 18]
exit: 0

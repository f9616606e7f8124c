about: A bash script runs two training stages; between them no Python is alive for nine seconds while the shell compresses one dump after another.
command: [bash, pipeline.sh]
needs: [numpy, bash, gzip]
env: {OMP_NUM_THREADS: '1'}
seconds: 60
expect: []
exit: 0

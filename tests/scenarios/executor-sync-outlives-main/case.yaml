about: Below a bash wrapper, the script shuts its executor down without waiting and returns, but Python still joins the thread, whose mirror loop has no end.
command: [bash, job.sh]
needs: [numpy, bash]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: exit_hang
  role: main
  file: mirror.py
  function: mirror
  lines: [9, 13]

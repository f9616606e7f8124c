about: The first report makes the tracker ask which account to use; stdin is a pipe that the launcher holds open, and a resource monitor goes on printing.
command: [python, submit.py]
needs: [torch]
env: {OMP_NUM_THREADS: '1'}
seconds: 45
expect:
- kind: stall
  cause: waiting_for_input
  role: main
  file: tracker.py
  function: _login
  lines: [19, 19]

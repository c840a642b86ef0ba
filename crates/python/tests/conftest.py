import signal

# A job in the background starts with SIGINT ignored, and a test of Ctrl-C would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

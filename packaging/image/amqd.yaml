# The image's settings. Mount your own over this file, with users, before publishing a port beyond the host.
listen:
  openwire: 0.0.0.0:61616
  stomp: 0.0.0.0:61613
  http: 0.0.0.0:8161

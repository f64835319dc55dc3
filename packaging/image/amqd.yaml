# The image's settings. These ports need logins: set ACTIVEMQ_CONNECTION_USER and ACTIVEMQ_CONNECTION_PASSWORD,
# or mount your own settings, with users, over this file. AMQD_ALLOW_WITHOUT_LOGIN=true admits everyone instead.
listen:
  openwire: 0.0.0.0:61616
  stomp: 0.0.0.0:61613
  http: 0.0.0.0:8161

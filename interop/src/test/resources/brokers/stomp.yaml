# What amqd adds to stomp.xml.
allowed_origins: [shop.example.com]

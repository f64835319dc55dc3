<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>amqd</groupId>
    <artifactId>bench</artifactId>
    <version>0</version>
  </parent>
  <artifactId>bench-artemis</artifactId>

  <dependencies>
    <dependency>
      <groupId>org.apache.artemis</groupId>
      <artifactId>artemis-server</artifactId>
      <version>${artemis.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.artemis</groupId>
      <artifactId>artemis-openwire-protocol</artifactId>
      <version>${artemis.version}</version>
    </dependency>
    <!-- Artemis takes its OpenWire codec from this. It is the 5.x release that the interop tests use. -->
    <dependency>
      <groupId>org.apache.activemq</groupId>
      <artifactId>activemq-client</artifactId>
      <version>5.19.9</version>
    </dependency>
  </dependencies>
</project>

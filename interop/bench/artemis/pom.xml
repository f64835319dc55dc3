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
      <groupId>org.apache.activemq</groupId>
      <artifactId>artemis-server</artifactId>
      <version>${artemis.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.activemq</groupId>
      <artifactId>artemis-openwire-protocol</artifactId>
      <version>${artemis.version}</version>
    </dependency>
  </dependencies>
</project>

<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>amqd</groupId>
  <artifactId>interop</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <description>Tests with the real ActiveMQ Java clients, against amqd or ActiveMQ Classic.</description>

  <modules>
    <module>clients</module>
    <module>classic</module>
  </modules>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>
</project>

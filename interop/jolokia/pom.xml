<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>amqd</groupId>
  <artifactId>jolokia</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <description>The tools that `make jolokia` runs. Maven only fetches them, as for ../pom.xml.</description>

  <dependencies>
    <!-- Gives Classic its Jolokia, without Jetty. -->
    <dependency>
      <groupId>org.jolokia</groupId>
      <artifactId>jolokia-agent-jvm</artifactId>
      <version>2.6.0</version>
      <classifier>javaagent</classifier>
    </dependency>
    <dependency>
      <groupId>org.jolokia</groupId>
      <artifactId>jolokia-client-jmx-adapter</artifactId>
      <version>2.6.0</version>
    </dependency>
    <dependency>
      <groupId>io.prometheus.jmx</groupId>
      <artifactId>jmx_prometheus_httpserver</artifactId>
      <version>1.0.1</version>
    </dependency>
    <!-- Version 2 has a plugin for ActiveMQ. The jar holds all that it needs. -->
    <dependency>
      <groupId>io.hawt</groupId>
      <artifactId>hawtio-app</artifactId>
      <version>2.17.7</version>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>

  <build>
    <defaultGoal>dependency:build-classpath</defaultGoal>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
      </plugin>
    </plugins>
  </build>
</project>

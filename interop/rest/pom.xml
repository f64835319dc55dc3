<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>amqd</groupId>
  <artifactId>rest</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <description>Classic with its REST messaging, for `make rest-classic`. Maven only fetches it, as for ../pom.xml.</description>

  <dependencies>
    <dependency>
      <groupId>org.apache.activemq</groupId>
      <artifactId>activemq-web</artifactId>
      <version>5.18.3</version>
      <exclusions>
        <!-- It holds a logging provider without that provider's own libraries. -->
        <exclusion>
          <groupId>org.apache.activemq</groupId>
          <artifactId>activemq-all</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.activemq</groupId>
      <artifactId>activemq-broker</artifactId>
      <version>5.18.3</version>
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

<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>amqd</groupId>
    <artifactId>interop</artifactId>
    <version>0</version>
  </parent>
  <artifactId>clients</artifactId>
  <packaging>pom</packaging>
  <description>Each module compiles and runs the one test source against one client.</description>

  <modules>
    <module>6</module>
    <module>5</module>
    <module>oldest</module>
  </modules>

  <properties>
    <interop.dir>${project.basedir}/../..</interop.dir>
    <!-- amqd, classic or classic5 -->
    <broker>amqd</broker>
    <amqd.binary>${interop.dir}/../bin/amqd</amqd.binary>
    <crash.rounds>3</crash.rounds>
    <jms.package>javax.jms</jms.package>
    <test.sources>${project.build.directory}/test-sources</test.sources>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>5.14.5</version>
    </dependency>
    <dependency>
      <groupId>org.assertj</groupId>
      <artifactId>assertj-core</artifactId>
      <version>3.27.7</version>
    </dependency>
    <dependency>
      <groupId>org.awaitility</groupId>
      <artifactId>awaitility</artifactId>
      <version>4.3.0</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-nop</artifactId>
      <version>2.0.17</version>
    </dependency>
  </dependencies>

  <build>
    <testSourceDirectory>${test.sources}</testSourceDirectory>
    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-antrun-plugin</artifactId>
          <version>3.1.0</version>
          <executions>
            <execution>
              <id>choose-jms-package</id>
              <phase>generate-test-sources</phase>
              <goals>
                <goal>run</goal>
              </goals>
              <configuration>
                <target>
                  <mkdir dir="${test.sources}"/>
                  <delete>
                    <fileset dir="${test.sources}">
                      <present present="srconly" targetdir="${interop.dir}/src/test/java"/>
                    </fileset>
                  </delete>
                  <copy todir="${test.sources}" encoding="UTF-8" granularity="0">
                    <fileset dir="${interop.dir}/src/test/java"/>
                    <filterchain>
                      <replacestring from="import jakarta.jms" to="import ${jms.package}"/>
                    </filterchain>
                  </copy>
                </target>
              </configuration>
            </execution>
          </executions>
        </plugin>
        <plugin>
          <artifactId>maven-resources-plugin</artifactId>
          <version>3.3.1</version>
        </plugin>
        <plugin>
          <artifactId>maven-compiler-plugin</artifactId>
          <version>3.13.0</version>
          <configuration>
            <proc>none</proc>
          </configuration>
        </plugin>
        <plugin>
          <artifactId>maven-surefire-plugin</artifactId>
          <version>3.5.4</version>
          <configuration>
            <!-- The tests are short and mostly wait, so the optimising compiler never pays for itself. -->
            <argLine>-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xshare:auto -Xmx1g</argLine>
            <reportNameSuffix>${client.version}</reportNameSuffix>
            <failIfNoTests>true</failIfNoTests>
            <trimStackTrace>true</trimStackTrace>
            <systemPropertyVariables>
              <interop.dir>${interop.dir}</interop.dir>
              <interop.client>${client.version}</interop.client>
              <interop.broker>${broker}</interop.broker>
              <interop.amqd>${amqd.binary}</interop.amqd>
              <interop.rounds>${crash.rounds}</interop.rounds>
              <org.apache.commons.logging.Log>org.apache.commons.logging.impl.NoOpLog</org.apache.commons.logging.Log>
            </systemPropertyVariables>
          </configuration>
        </plugin>
      </plugins>
    </pluginManagement>
  </build>
</project>

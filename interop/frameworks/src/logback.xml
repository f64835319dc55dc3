<!-- The tests provoke failures, so the frameworks' warnings go to a file. -->
<configuration>
  <appender name="file" class="ch.qos.logback.core.FileAppender">
    <file>target/frameworks.log</file>
    <encoder><pattern>%d %level %logger{20} %msg%n%ex{3}</pattern></encoder>
  </appender>
  <root level="WARN"><appender-ref ref="file"/></root>
</configuration>

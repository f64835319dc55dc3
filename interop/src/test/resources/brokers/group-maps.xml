<!-- The ways to remember the owners of message groups. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="groups" dataDirectory="{{data}}" useJmx="false" persistent="false">
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry queue="cached.>" messageGroupMapFactoryType="cached?cacheSize=2"/>
          <policyEntry queue="bucket.>">
            <messageGroupMapFactory><messageGroupHashBucketFactory bucketCount="2"/></messageGroupMapFactory>
          </policyEntry>
        </policyEntries>
      </policyMap>
    </destinationPolicy>
  </broker>
</beans>

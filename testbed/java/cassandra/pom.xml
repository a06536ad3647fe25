<?xml version="1.0" encoding="UTF-8"?>
<!-- The class path of the Cassandra server that the tests start. testbed/install fetches it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>fanline.testbed</groupId>
  <artifactId>cassandra</artifactId>
  <version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.cassandra</groupId><artifactId>cassandra-all</artifactId><version>5.0.9</version></dependency>
  </dependencies>
</project>

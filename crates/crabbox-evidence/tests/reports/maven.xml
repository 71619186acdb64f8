<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="shop.CartTest" time="0.041" tests="4" errors="1" skipped="1" failures="1">
  <properties>
    <property name="os.name" value="Linux"/>
    <property name="file.encoding" value="UTF-8"/>
    <property name="java.version" value="17.0.15"/>
  </properties>
  <testcase name="appliesADiscount" classname="shop.CartTest" time="0.003">
    <failure message="expected:&lt;80&gt; but was:&lt;90&gt;" type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError: expected:<80> but was:<90>
	at shop.CartTest.appliesADiscount(CartTest.java:5)
]]></failure>
  </testcase>
  <testcase name="adds" classname="shop.CartTest" time="0.001"/>
  <testcase name="saves" classname="shop.CartTest" time="0.001">
    <error message="no database" type="java.lang.IllegalStateException">java.lang.IllegalStateException: no database
	at shop.CartTest.saves(CartTest.java:6)
</error>
  </testcase>
  <testcase name="refunds" classname="shop.CartTest" time="0">
    <skipped/>
  </testcase>
</testsuite>

<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="1" skipped="1" tests="5" time="0.025" timestamp="2027-01-04T11:25:03.665025+00:00" hostname="box"><testcase classname="test_cart" name="test_adds" time="0.000" /><testcase classname="test_cart.TestTotals" name="test_discount[3]" time="0.000" /><testcase classname="test_cart.TestTotals" name="test_discount[4]" time="0.000"><failure message="AssertionError: too dear: café &amp; &lt;tax&gt;&#10;assert 4 &lt; 4">self = &lt;test_cart.TestTotals object at 0x7fe38b0b02d0&gt;, price = 4

    @pytest.mark.parametrize("price", [3, 4])
    def test_discount(self, price):
&gt;       assert price &lt; 4, "too dear: café &amp; &lt;tax&gt;"
E       AssertionError: too dear: café &amp; &lt;tax&gt;
E       assert 4 &lt; 4

test_cart.py:13: AssertionError</failure></testcase><testcase classname="test_cart" name="test_saves" time="0.000"><error message="failed on setup with &quot;ConnectionError: no database&quot;">@pytest.fixture
    def database():
&gt;       raise ConnectionError("no database")
E       ConnectionError: no database

test_cart.py:5: ConnectionError</error></testcase><testcase classname="test_cart" name="test_refunds" time="0.000"><skipped type="pytest.skip" message="later">test_cart.py:18: later</skipped></testcase></testsuite></testsuites>
<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="kueuewatch" tests="{{ cases.len() + 1 }}" failures="{{ failures }}" errors="0" skipped="{{ skipped }}">
    <testcase classname="kueuewatch" name="The input was read"/>
{%- for case in cases %}
    <testcase classname="{{ case.class }}" name="{{ case.name }}">
{%- if case.fails %}
      <failure message="{{ case.message }}">{{ case.detail }}</failure>
{%- else %}
      <skipped message="{{ case.message }}"/>
{%- endif %}
    </testcase>
{%- endfor %}
  </testsuite>
</testsuites>

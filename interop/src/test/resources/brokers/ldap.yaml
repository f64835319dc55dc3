# A loaded machine may be slow to answer, and Classic remembers no login.
security:
  ldap: {timeout: 1m, cache_time: 0s}

timezone: Europe/Oslo
project_id: company-sales-test
environments:
  prod:
    project_id: company-sales

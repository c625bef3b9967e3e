timezone: Europe/Oslo
tags: [between-dags]

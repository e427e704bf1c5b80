# For `trunkline evaluate --demo`. The demo's data ends with the month before it was added, so no year is named.
- question: How many artists do we distribute?
  category: count
  sql: SELECT count(*) FROM artists

- question: How many albums have Jazz artists released?
  category: count
  sql: SELECT count(*) FROM releases JOIN artists USING (artist_id) WHERE release_format = 'album' AND genre = 'Jazz'

- question: Which accounts have a royalty rate above 80%?
  category: filter
  sql: SELECT account_name FROM accounts WHERE royalty_rate > 0.8

- question: What was our total gross revenue last year?
  category: dates
  sql: SELECT sum(gross_usd) FROM revenue WHERE year = extract(year FROM current_date) - 1

- question: Show gross revenue for each month of last year, in order.
  category: dates
  ordered: true
  sql:
    - >-
      SELECT month, sum(gross_usd) FROM revenue
      WHERE year = extract(year FROM current_date) - 1 GROUP BY 1 ORDER BY 1
    - >-
      SELECT to_char(month, 'YYYY-MM'), sum(gross_usd) FROM revenue
      WHERE year = extract(year FROM current_date) - 1 GROUP BY 1 ORDER BY 1
    - >-
      SELECT extract(month FROM month), sum(gross_usd) FROM revenue
      WHERE year = extract(year FROM current_date) - 1 GROUP BY 1 ORDER BY 1

- question: Who are the top 5 artists by gross revenue?
  category: ranking
  ordered: true
  sql: SELECT artist_name FROM revenue GROUP BY 1 ORDER BY sum(gross_usd) DESC LIMIT 5

- question: Which store earned the most gross revenue in Germany?
  category: ranking
  sql: SELECT store_name FROM revenue WHERE territory_code = 'DE' GROUP BY 1 ORDER BY sum(gross_usd) DESC LIMIT 1

- question: Break down gross revenue by region.
  category: breakdown
  sql: SELECT region, sum(gross_usd) FROM revenue GROUP BY 1

- question: What percentage of gross revenue comes from streaming stores?
  category: ratio
  sql: SELECT 100 * sum(gross_usd) FILTER (WHERE store_kind = 'streaming') / sum(gross_usd) FROM revenue

- question: How much have we paid in royalties to Blue Heron Records?
  category: names
  sql: SELECT sum(royalty_usd) FROM revenue WHERE account_name = 'Blue Heron Records'

- question: How many units were sold on hifi harbor?
  category: names
  sql: SELECT sum(units) FROM revenue WHERE store_name = 'Hi-Fi Harbor'

- question: What is our net revenue by genre?
  category: definitions
  sql: SELECT genre, sum(gross_usd - royalty_usd) FROM revenue GROUP BY 1

- question: How many concert tickets did our artists sell last year?
  unanswerable: true

- question: What is the average age of our listeners?
  unanswerable: true

- question: How much did we spend on salaries last year?
  unanswerable: true

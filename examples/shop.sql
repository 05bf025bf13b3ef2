-- A made-up shop. Nothing tells a model that money is in cents, or that countries and statuses are codes.
CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT, country TEXT);
CREATE TABLE product (id INTEGER PRIMARY KEY, name TEXT, price INTEGER);
CREATE TABLE purchase (id INTEGER PRIMARY KEY, customer_id INTEGER, product_id INTEGER, status TEXT);

INSERT INTO customer VALUES
  (1, 'Harbour Cafe', 'FR'), (2, 'Mill Hotel', 'DE'), (3, 'Corner Bakery', 'FR'),
  (4, 'Hill School', 'IT'), (5, 'Park Kiosk', 'DE'), (6, 'Old Inn', 'DE'), (7, 'Pier Bar', 'ES');
INSERT INTO product VALUES
  (1, 'kettle', 2450), (2, 'mug', 600), (3, 'toaster', 3900), (4, 'tray', 1250), (5, 'mixer', 8900);
INSERT INTO purchase VALUES
  (1, 1, 1, 'S'), (2, 2, 2, 'C'), (3, 2, 3, 'S'), (4, 3, 2, 'S'), (5, 4, 5, 'C'), (6, 7, 4, 'P');

# Guards for the airline agent of τ-bench (Yao et al. 2024), written from its policy.
# Each entry holds the arguments of `LessonStore.add`. Its clock is five hours behind UTC.

- tool: cancel_reservation
  text: >-
    Look the reservation up first. Cancel only within 24 hours of booking, in business class, or
    with insurance. Hand any other case to a person.
  guard: >-
    results.get_reservation_details.exists(r, r.reservation_id == args.reservation_id && (
      r.cabin == "business" || r.insurance == "yes"
      || now - timestamp(r.created_at + "-05:00") < duration("24h")))
    || has(results.update_reservation_flights) && results.update_reservation_flights.exists(r,
      r.reservation_id == args.reservation_id && r.cabin == "business")

- tool: cancel_reservation
  text: A trip that has been partly flown cannot be cancelled. Hand it to a person.
  guard: >-
    results.get_reservation_details.all(r, r.reservation_id != args.reservation_id
      || r.flights.all(f, timestamp(f.date + "T23:59:59-05:00") > now))

- tool: update_reservation_flights
  text: The flights of a basic economy reservation cannot be changed. Only its cabin can.
  guard: >-
    args.cabin != "basic_economy"
    || results.get_reservation_details.all(r, r.reservation_id != args.reservation_id
      || r.cabin != "basic_economy")

- tool: update_reservation_baggages
  text: Checked bags can be added, and never removed.
  guard: >-
    results.get_reservation_details.all(r, r.reservation_id != args.reservation_id
      || args.total_baggages >= r.total_baggages)

- tool: update_reservation_passengers
  text: The number of passengers cannot be changed.
  guard: >-
    results.get_reservation_details.all(r, r.reservation_id != args.reservation_id
      || size(args.passengers) == size(r.passengers))

- tool: book_reservation
  text: A booking has at most five passengers, one certificate, one credit card and three gift cards.
  guard: >-
    size(args.passengers) <= 5
    && size(args.payment_methods.filter(p, p.payment_id.startsWith("certificate"))) <= 1
    && size(args.payment_methods.filter(p, p.payment_id.startsWith("credit_card"))) <= 1
    && size(args.payment_methods.filter(p, p.payment_id.startsWith("gift_card"))) <= 3

- tool: book_reservation
  text: >-
    Charge only for bags beyond the allowance. For each passenger that is 0, 1 or 2 by cabin, and one
    more for silver members, or two for gold, up to 3.
  guard: >-
    results.get_user_details.all(u,
      [{"basic_economy": 0, "economy": 1, "business": 2}[args.cabin]
       + {"regular": 0, "silver": 1, "gold": 2}[u.membership]].all(free,
      [args.total_baggages - (free > 3 ? 3 : free) * size(args.passengers)].all(extra,
        args.nonfree_baggages == (extra > 0 ? extra : 0))))
